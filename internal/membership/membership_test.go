package membership_test

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
	"github.com/filbertgrid/filbert/internal/transport"
)

type members = []*membertest.Member

func inCluster(t *testing.T, test func(*testing.T, *membertest.Cluster)) {
	synctest.Test(t, func(t *testing.T) { test(t, membertest.New(t)) })
}

func start(c *membertest.Cluster, n int) (started members) {
	for range n {
		started = append(started, c.Add())
		started[len(started)-1].Start()
	}
	return started
}

func at(i int) transport.Address {
	return transport.Address{Host: membertest.IP(i).String(), Port: transport.DefaultPort}
}

func idsOf(list []membership.Member) (ids []base.MemberID) {
	for _, m := range list {
		ids = append(ids, m.ID)
	}
	return ids
}

// agree waits until each of group sees exactly group, in the same order.
func agree(t *testing.T, within time.Duration, group members) {
	t.Helper()
	var want []base.MemberID
	for _, m := range group {
		want = append(want, m.Transport.Self())
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		first := idsOf(group[0].Membership.View().Members)
		assert.ElementsMatch(t, want, first)
		for _, m := range group {
			assert.Equal(t, first, idsOf(m.Membership.View().Members))
			assert.Equal(t, first, idsOf(m.Membership.View().Mesh))
		}
	}, within, 10*time.Millisecond)
}

func TestAGridFormsOnceExpectMembersHaveMet(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 2)
		time.Sleep(time.Minute)
		assert.False(t, all[0].Membership.View().Joined)
		assert.Contains(t, all[0].Membership.View().Waiting, "2 of the 3 members")

		all = append(all, start(c, 1)...)
		agree(t, time.Second, all)
		for _, m := range all {
			assert.Equal(t, all[0].Membership.View().Members, m.Membership.View().Founders)
		}

		late := start(c, 1)[0]
		agree(t, time.Second, append(all, late))
		assert.Nil(t, late.Membership.View().Founders)
		assert.Equal(t, late.Transport.Self(), late.Membership.View().Members[3].ID, "the newcomer is the youngest")
	})
}

func TestMembersThatStartTogetherFoundOneGrid(t *testing.T) {
	for range 20 {
		inCluster(t, func(t *testing.T, c *membertest.Cluster) {
			all := start(c, 7)
			agree(t, 3*time.Second, all)
			var founding []membership.Member
			founders := 0
			for _, m := range all {
				if list := m.Membership.View().Founders; list != nil {
					if founders++; founding == nil {
						founding = list
					}
					require.Equal(t, founding, list)
				}
			}
			require.Len(t, founding, founders)
		})
	}
}

func TestNoGridFormsWhileAJoinAddressIsSilent(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		c.Expect = 2
		c.Network.Split([]netip.Addr{membertest.IP(0), membertest.IP(1)}, []netip.Addr{membertest.IP(2)})
		all := start(c, 2)
		time.Sleep(time.Minute)
		assert.False(t, all[0].Membership.View().Joined)
		assert.Contains(t, all[0].Membership.View().Waiting, at(2).String())
		c.Heal()
		agree(t, 3*time.Second, all)
	})
}

func TestAGridOfOneTakesNoPeers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		alone, other := c.AddJoining(membertest.IP(0)), c.Add()
		alone.Start()
		assert.True(t, alone.Membership.View().Joined)
		other.Start()
		time.Sleep(time.Minute)
		assert.Len(t, alone.Membership.View().Members, 1)
		assert.Contains(t, other.Membership.View().Waiting, "takes no peers")
	})
}

func TestACrashIsNoticedWithinASecond(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 4)
		agree(t, time.Second, all)
		all[0].Crash()
		agree(t, time.Second, all[1:])
		assert.True(t, all[1].Membership.Gone(all[0].Transport.Self()))

		// Another member at the same address is as good as a refusal.
		all[1].Crash()
		successor := c.AddAt(all[1].IP)
		successor.Start()
		agree(t, time.Second, members{all[2], all[3], successor})
		assert.True(t, all[2].Membership.Gone(all[1].Transport.Self()))
	})
}

func TestSilenceIsNoticedAndASplitHealsWithinFiveSeconds(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 5)
		agree(t, time.Second, all)
		for _, lasts := range []time.Duration{0, 1300 * time.Millisecond, 10 * time.Minute} {
			c.Split(all[:3], all[3:])
			began := time.Now()
			agree(t, 5*time.Second, all[:3])
			agree(t, 5*time.Second-time.Since(began), all[3:])
			assert.False(t, all[0].Membership.Gone(all[4].Transport.Self()), "silent is not gone")
			time.Sleep(lasts)
			c.Heal()
			agree(t, 5*time.Second, all)
		}
	})
}

func TestOneWaySilenceIsNoticedAtBothEnds(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 3)
		agree(t, time.Second, all)
		c.Network.Block(all[0].IP, all[1].IP)
		c.Network.Block(all[0].IP, all[2].IP)
		time.Sleep(5 * time.Second)
		assert.Len(t, all[0].Membership.View().Members, 1)
		assert.Len(t, all[1].Membership.View().Members, 2)
	})
}

func TestAResetConnectionChangesNoView(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 3)
		agree(t, time.Second, all)
		synctest.Wait()
		before := all[0].Membership.View()
		c.Network.Reset(all[0].IP, all[1].IP)
		time.Sleep(time.Minute)
		assert.Same(t, before, all[0].Membership.View())
	})
}

func TestTheYoungerEndOfALinkThatStaysDownIsExcluded(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 3)
		agree(t, time.Second, all)
		young := start(c, 1)
		agree(t, time.Second, slices.Concat(all, young))
		c.Split(all[:1], young)
		time.Sleep(7 * time.Second)
		bridge := all[1].Membership.View()
		assert.Len(t, bridge.Members, 4)
		assert.Equal(t, bridge.Members[:3], bridge.Mesh)
		c.Heal()
		agree(t, 5*time.Second, c.Members)
	})
}

func TestGossipFindsMembersThatJoinDoesNotName(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		for i := range 6 {
			c.AddJoining(membertest.IP(i), at(0)).Start()
		}
		agree(t, 3*time.Second, c.Members)
	})
}

func TestANameIsLookedUpAgainAsItChanges(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		name := transport.Address{Host: "grid.test", Port: transport.DefaultPort}
		var ips []netip.Addr
		for i := range 6 {
			ips = append(ips, membertest.IP(i))
			c.AddJoining(ips[i], name).Start()
		}
		time.Sleep(time.Minute)
		assert.Contains(t, c.Members[0].Membership.View().Waiting, "no such host")
		c.Network.SetName(name.Host, ips...)
		agree(t, 3*time.Second, c.Members)
	})
}

func TestGridsThatFormedApartMeet(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		for i := range 6 {
			c.AddJoining(membertest.IP(i), at(i/3*3)).Start()
		}
		agree(t, 3*time.Second, c.Members[:3])
		agree(t, 3*time.Second, c.Members[3:])
		c.AddJoining(membertest.IP(6), at(0), at(3)).Start()
		agree(t, 5*time.Second, c.Members)
	})
}

func TestLeavingAndNotesReachEveryMember(t *testing.T) {
	inCluster(t, func(t *testing.T, c *membertest.Cluster) {
		all := start(c, 3)
		agree(t, time.Second, all)
		all[0].Membership.SetNote([]byte("note"))
		all[0].Membership.MarkLeaving()
		synctest.Wait()
		seen := all[1].Membership.View().Members
		leaver := seen[slices.Index(idsOf(seen), all[0].Transport.Self())]
		assert.True(t, leaver.Leaving)
		assert.Equal(t, "note", string(leaver.Note))

		all[0].Membership.Leave(context.Background())
		synctest.Wait()
		assert.True(t, all[1].Membership.Gone(leaver.ID))
		assert.Len(t, all[1].Membership.View().Members, 2)
	})
}
