// What a blocked goroutine costs.

package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// parked returns the bytes for each, and stops short of limit if memory runs low.
func parked(limit int) float64 {
	const batch, reserve = 1000, 64 << 20
	var started, woken atomic.Int64
	var finished sync.WaitGroup
	gate := make(chan struct{})
	wait := func() {
		defer finished.Done()
		started.Add(1)
		<-gate
		woken.Add(1)
	}
	free, count := freeMemory(), 0
	for count < limit && freeMemory() > reserve {
		for range min(batch, limit-count) {
			finished.Add(1)
			go wait()
			count++
		}
		for int(started.Load()) < count {
			time.Sleep(time.Millisecond)
		}
	}
	used := free - freeMemory()
	expect(woken.Load(), 0)
	close(gate)
	finished.Wait()
	expect(int(woken.Load()), count)
	fmt.Println("fitted", count)
	return float64(used) / float64(count)
}

func freeMemory() int {
	var info syscall.Sysinfo_t
	expect(syscall.Sysinfo(&info), nil)
	return int(info.Freeram) * int(info.Unit)
}
