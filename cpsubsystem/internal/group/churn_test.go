package group

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Members come and go while the network misbehaves and writes go on, some
// large enough for snapshots. One group lasts, and loses nothing.
func TestC1OneHistoryThroughChurnAndBadLinks(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			inCluster(t, 3+int(seed%4), seed%6 == 0, func(c *cluster) {
				group := c.leader().State().Group
				ctx, cancel := context.WithCancel(c.t.Context())
				var writer sync.WaitGroup
				writer.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
						_, _ = c.try(50*time.Millisecond, 32<<10, c.members)
					}
				})
				c.t.Cleanup(writer.Wait)
				for range 8 {
					c.disturb(random)
					time.Sleep(time.Duration(random.IntN(6000)) * time.Millisecond)
					c.Heal()
					c.settle()
				}
				cancel()
				writer.Wait()
				require.Equal(c.t, group, c.leader().State().Group)
				require.NotEmpty(c.t, c.written)
				c.requireNothingLost()
			})
		})
	}
}

func (c *cluster) disturb(random *rand.Rand) {
	all := c.members()
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	victim := all[0]
	if random.IntN(2) == 0 {
		victim = c.leader()
	}
	other := c.except(victim)[0]
	switch random.IntN(7) {
	case 0:
		c.crash(victim)
		c.addWith(victim.dir)
	case 1:
		c.Network.Delay(victim.IP, other.IP, 80*time.Millisecond)
		require.NoError(c.t, c.stop(victim))
		c.addWith(victim.dir)
	case 2:
		c.split([]*member{victim}, c.except(victim))
	case 3:
		c.split(all[:len(all)/2], all[len(all)/2:])
	case 4:
		c.Network.Block(victim.IP, other.IP)
	case 5:
		for range 20 {
			c.Network.Delay(other.IP, victim.IP, 30*time.Millisecond)
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			c.Network.Reset(victim.IP, other.IP)
		}
	default:
		for _, m := range c.except(victim) {
			c.Network.Block(m.IP, victim.IP)
		}
	}
}
