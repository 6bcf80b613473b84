package fleet

// maxCallers is how many callers a [frequent] keeps.
const maxCallers = 64

// frequent finds the commonest callers of a stream in bounded memory, by the algorithm of Misra and Gries.
// No count is too high, and none is too low by more than slack, which is at most one in maxCallers+1 of the stream.
type frequent struct {
	counts map[limited]int64
	slack  int64
}

func (f *frequent) add(c limited) {
	if f.counts == nil {
		f.counts = map[limited]int64{}
	}
	if len(f.counts) < maxCallers || f.counts[c] > 0 {
		f.counts[c]++
		return
	}
	// The newcomer cancels one of everybody's. Each of those was added once, so the cost averages out.
	f.slack++
	for kept, n := range f.counts {
		if n == 1 {
			delete(f.counts, kept)
		} else {
			f.counts[kept] = n - 1
		}
	}
}
