package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/filbertgrid/filbert/grid"
)

var (
	errSold       = errors.New("already sold")
	errCouponUsed = errors.New("coupon already used")
)

// ledger is the database, which has the last word on who bought a seat and who used a coupon.
type ledger struct{ *sql.DB }

type sale struct {
	seat, user string
	coupon     bool
}

func openLedger(database string) (*ledger, error) {
	driver, source, connections := "pgx", database, 8
	if !strings.HasPrefix(database, "postgres://") && !strings.HasPrefix(database, "postgresql://") {
		if strings.Contains(database, "://") {
			return nil, errors.New("the database's URL must start with postgres://")
		}
		driver, connections = "sqlite", 1 // it has one writer at a time
		source = "file:" + url.PathEscape(database) + "?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return &ledger{db}, nil
}

func (l *ledger) create(ctx context.Context) error {
	_, err := l.ExecContext(ctx, `
		CREATE TABLE IF NOT EXISTS bookings (
			seat TEXT PRIMARY KEY, holder TEXT NOT NULL, fence BIGINT NOT NULL, coupon BOOLEAN NOT NULL);
		CREATE TABLE IF NOT EXISTS coupons (holder TEXT PRIMARY KEY, seats TEXT NOT NULL);
		CREATE TABLE IF NOT EXISTS waitlist (holder TEXT PRIMARY KEY, since BIGINT NOT NULL)`)
	return err
}

// book writes all of a hold's seats or none. The key refuses a second buyer and
// the fence an outdated hold, while the same hold may be booked again.
func (l *ledger) book(ctx context.Context, hold grid.Hold, coupon bool) error {
	tx, err := l.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails once Commit has succeeded
	for _, seat := range hold.Keys {
		err := tx.QueryRowContext(ctx, `
			INSERT INTO bookings VALUES ($1, $2, $3, $4)
			ON CONFLICT (seat) DO UPDATE SET fence = excluded.fence
			WHERE bookings.holder = excluded.holder AND bookings.fence <= excluded.fence
			RETURNING seat`, seat, hold.Holder, int64(hold.Fence), coupon).Scan(new(string))
		if errors.Is(err, sql.ErrNoRows) {
			return fmt.Errorf("seat %s is %w", seat, errSold)
		}
		if err != nil {
			return err
		}
	}
	if coupon {
		if err := redeem(ctx, tx, hold); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// redeem spends the holder's one coupon on these seats, unless it went to others.
func redeem(ctx context.Context, tx *sql.Tx, hold grid.Hold) error {
	err := tx.QueryRowContext(ctx, `
		INSERT INTO coupons VALUES ($1, $2)
		ON CONFLICT (holder) DO UPDATE SET seats = excluded.seats WHERE coupons.seats = excluded.seats
		RETURNING holder`, hold.Holder, strings.Join(slices.Sorted(slices.Values(hold.Keys)), ",")).Scan(new(string))
	if errors.Is(err, sql.ErrNoRows) {
		return errCouponUsed
	}
	return err
}

func (l *ledger) sales(ctx context.Context) (sales []sale, err error) {
	rows, err := l.QueryContext(ctx, `SELECT seat, holder, coupon FROM bookings`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s sale
		if err := rows.Scan(&s.seat, &s.user, &s.coupon); err != nil {
			return nil, err
		}
		sales = append(sales, s)
	}
	return sales, rows.Err()
}

func (l *ledger) startWaiting(ctx context.Context, user string) error {
	_, err := l.ExecContext(ctx, `INSERT INTO waitlist VALUES ($1, $2) ON CONFLICT DO NOTHING`, user, time.Now().UnixMicro())
	return err
}

// firstWaiting returns "" if nobody waits.
func (l *ledger) firstWaiting(ctx context.Context) (user string, err error) {
	err = l.QueryRowContext(ctx, `SELECT COALESCE((SELECT holder FROM waitlist ORDER BY since LIMIT 1), '')`).Scan(&user)
	return user, err
}

func (l *ledger) stopWaiting(ctx context.Context, user string) error {
	_, err := l.ExecContext(ctx, `DELETE FROM waitlist WHERE holder = $1`, user)
	return err
}
