package transport

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// MinSecretBytes is the shortest Secret that a member accepts.
const MinSecretBytes = 16

const certifiedName = "member.filbert.invalid"

// packetSeal encrypts and authenticates gossip packets, so that memberlist,
// which malformed packets can panic, sees only what a member of this grid
// sent. Without a secret it still keeps out strays and other grids.
func packetSeal(secret, grid string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte("filbert:"+secret), nil, "gossip key of "+grid, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// mutualTLS derives one authority from the secret, the same on every member,
// and has it certify a fresh key for this one. It serves both ends.
func mutualTLS(secret string) (*tls.Config, error) {
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "filbert authority", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	authorityKey := ed25519.NewKeyFromSeed(seed)
	template := timelessCertificate("filbert authority")
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	authorityDER, err := x509.CreateCertificate(rand.Reader, template, template, authorityKey.Public(), authorityKey)
	if err != nil {
		return nil, err
	}
	authority, err := x509.ParseCertificate(authorityDER)
	if err != nil {
		return nil, err
	}

	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	member := timelessCertificate("filbert member")
	member.DNSNames = []string{certifiedName}
	member.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	memberDER, err := x509.CreateCertificate(rand.Reader, member, authority, public, authorityKey)
	if err != nil {
		return nil, err
	}

	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{memberDER}, PrivateKey: private}},
		ServerName:                  certifiedName,
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true, // small records would cost a system call each
	}, nil
}

// timelessCertificate never expires, so a wrong wall clock cannot split a grid.
func timelessCertificate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
	}
}
