package group

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/filbertgrid/filbert/internal/base"
)

// parseRoster reads members such as "A" (a voter), "b" (no seat) or "c:learner".
// The first one leads.
func parseRoster(text string) roster {
	var r roster
	for i, word := range strings.Fields(text) {
		name, traits, _ := strings.Cut(word, ":")
		has := func(trait string) bool { return strings.Contains(traits, trait) }
		p := peer{id: base.MemberID(i + 1), leaving: has("leaving") || has("resigned")}
		p.Seat, p.Group, p.Resigned, p.Faulty = seat(name), 1, has("resigned"), has("faulty")
		if has("foreign") {
			p.Group = 2
		}
		if name == strings.ToUpper(name) {
			r.voters = append(r.voters, p.Seat)
		} else if has("learner") {
			r.learners = append(r.learners, p.Seat)
		}
		if has("stuck") {
			r.silent = append(r.silent, p.Seat)
		}
		if !has("dead") {
			r.census = append(r.census, p)
		}
	}
	r.leader = r.census[0]
	return r
}

func TestNextChangeOfVoters(t *testing.T) {
	for members, want := range map[string]change{
		"A":                                  {},
		"A B C d":                            {},
		"A B C D E f":                        {},
		"A b":                                {teach, "b"},
		"A b:foreign c:faulty d:leaving":     {},
		"A B C d e":                          {teach, "d"},
		"A B c d:learner":                    {promote, "d"},
		"A B c:learner,stuck d":              {teach, "d"},
		"A B c:learner,leaving":              {dismiss, "c"},
		"A B C d:learner":                    {dismiss, "d"},
		"A B C D":                            {dismiss, "D"},
		"A B C:dead":                         {},
		"A B C:dead d":                       {teach, "d"},
		"A B C:faulty d":                     {teach, "d"},
		"A B C:dead D":                       {dismiss, "C"},
		"A B C D:dead E:stuck":               {dismiss, "D"},
		"A B C:leaving":                      {},
		"A B C:leaving d":                    {teach, "d"},
		"A B C:resigned":                     {dismiss, "C"},
		"A B C:resigned d:learner":           {promote, "d"},
		"A B:resigned C:dead":                {dismiss, "C"},
		"A:resigned B:leaving C":             {handOver, "C"},
		"A:resigned B:leaving C:resigned":    {dismiss, "C"},
		"A:resigned B:leaving":               {handOver, "B"},
		"A:resigned b":                       {teach, "b"},
		"A:resigned b:leaving":               {verb: retire},
		"A:resigned b:learner,stuck c:dead ": {verb: retire},
	} {
		require.Equal(t, want, parseRoster(members).next(), members)
	}
}

// From any configuration with a live majority, every step keeps one, and the
// steps end with the right voters.
func TestVotersConvergeWithoutLosingTheMajority(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var words []string
		for i := range rapid.IntRange(1, 9).Draw(t, "members") {
			role := rapid.SampledFrom([]string{"voter", "voter", "learner", "none"}).Draw(t, "role")
			trait := rapid.SampledFrom([]string{"", "", "leaving", "resigned", "dead", "faulty"}).Draw(t, "trait")
			if i == 0 {
				role, trait = "voter", strings.NewReplacer("dead", "", "faulty", "").Replace(trait)
			}
			letter := 'a'
			if role == "voter" {
				letter = 'A'
			}
			words = append(words, string(letter+rune(i))+":"+role+","+trait)
		}
		r := parseRoster(strings.Join(words, " "))
		if len(r.live(r.voters)) < majority(len(r.voters)) {
			return
		}
		for steps := 0; r.next().verb != stay && r.next().verb != retire; steps++ {
			require.Less(t, steps, 40)
			r = r.after(r.next())
			require.Contains(t, r.voters, r.leader.Seat)
			require.GreaterOrEqual(t, len(r.live(r.voters)), majority(len(r.voters)))
		}
		require.Empty(t, r.learners)
		require.Len(t, r.live(r.voters).where(peer.fit), votersFor(len(r.census.electable(1))))
		if r.next().verb == stay {
			require.Empty(t, r.live(r.voters).where(func(p peer) bool { return p.Resigned }))
		}
	})
}

func (r roster) after(c change) roster {
	chosen := func(s seat) bool { return s == c.seat }
	switch c.verb {
	case handOver:
		r.leader, _ = r.census.at(c.seat)
	case teach:
		r.learners = append(r.learners, c.seat)
	case promote:
		r.voters, r.learners = append(r.voters, c.seat), slices.DeleteFunc(r.learners, chosen)
	default:
		r.voters, r.learners = slices.DeleteFunc(r.voters, chosen), slices.DeleteFunc(r.learners, chosen)
	}
	return r
}
