// What the workloads share.

package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// perOperation returns the nanoseconds for each of operations.
func perOperation(operations int, work func()) float64 {
	return float64(timed(work)) / float64(operations)
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func micros(duration time.Duration) float64 {
	return float64(duration) / float64(time.Microsecond)
}

func expect[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprint("got ", got, ", want ", want))
	}
}

func divCeil(a, b int) int {
	return (a + b - 1) / b
}

func sumBelow(count int) int {
	return count * (count - 1) / 2
}

func produce(values chan<- int, count int) {
	for value := range count {
		values <- value
	}
}

// sumOfWorkers runs work on count goroutines, and adds up their results.
func sumOfWorkers(count int, work func() int) int {
	var sum atomic.Int64
	var workers sync.WaitGroup
	for range count {
		workers.Go(func() { sum.Add(int64(work())) })
	}
	workers.Wait()
	return int(sum.Load())
}
