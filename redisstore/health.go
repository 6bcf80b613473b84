package redisstore

import "github.com/weir/weir/internal/store"

// Health implements store.Monitored.
func (f *failover) Health() store.Health {
	n, local := f.nodes, f.local.Stats()
	health := store.Health{
		Calls: n.calls.Calls(), BreakerOpen: map[string]bool{}, LocalKeys: int64(local.Keys), LocalEvicted: local.Evicted,
	}
	if !n.conn.IsCluster() {
		health.BreakerOpen[n.conn.String()] = n.home.breaker.isOpen()
		return health
	}
	for _, owner := range n.conn.Owners() {
		health.BreakerOpen[owner.String()] = n.coalescerOf(owner).breaker.isOpen()
	}
	return health
}
