package memory_test

import (
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return storetest.Memory() })
}
