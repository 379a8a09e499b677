// The scheduler's and the channels' common paths, in nanoseconds an operation.

package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func yielding(size int) float64 {
	each := divCeil(size, 4)
	return perOperation(4*each, func() {
		expect(sumOfWorkers(4, func() (yields int) {
			for range each {
				runtime.Gosched()
				yields++
			}
			return yields
		}), 4*each)
	})
}

// relay passes on each value, plus one, until its input closes.
func relay(in <-chan int, out chan<- int) {
	for value := range in {
		out <- value + 1
	}
	close(out)
}

func pingpong(trips int) float64 {
	return perOperation(trips, func() {
		ping, pong := make(chan int), make(chan int)
		defer close(ping)
		go relay(ping, pong)
		ball := 0
		for range trips {
			ping <- ball
			ball = <-pong
		}
		expect(ball, trips)
	})
}

// A global, so that the goroutines capture nothing, as in Rust.
var ran atomic.Int64

func spawn(size int) float64 {
	waves := divCeil(size, 100)
	return perOperation(100*waves, func() {
		var wave sync.WaitGroup
		for range waves {
			for range 100 {
				wave.Go(func() { ran.Add(1) })
			}
			wave.Wait()
		}
		expect(int(ran.Swap(0)), 100*waves)
	})
}

func skynetNode(parent chan<- int, first, leaves int) {
	if leaves == 1 {
		parent <- first
		return
	}
	sums, sum := make(chan int, 10), 0
	for child := range 10 {
		go skynetNode(sums, first+child*leaves/10, leaves/10)
	}
	for range 10 {
		sum += <-sums
	}
	parent <- sum
}

func skynet(size int) float64 {
	leaves := 1
	for leaves*10 <= size {
		leaves *= 10
	}
	return perOperation((10*leaves-1)/9, func() {
		sum := make(chan int, 1)
		go skynetNode(sum, 0, leaves)
		expect(<-sum, sumBelow(leaves))
	})
}

func mpmc(size int) float64 {
	each := divCeil(size, 4)
	return perOperation(4*each, func() {
		values := make(chan int, 128)
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() { produce(values, each) })
		}
		go func() {
			senders.Wait()
			close(values)
		}()
		expect(sumOfWorkers(4, func() (sum int) {
			for value := range values {
				sum += value
			}
			return sum
		}), 4*sumBelow(each))
	})
}

func producer(count int) <-chan int {
	values := make(chan int, 16)
	go produce(values, count)
	return values
}

func select4(size int) float64 {
	each := divCeil(size, 4)
	return perOperation(4*each, func() {
		a, b, c, d := producer(each), producer(each), producer(each), producer(each)
		var sum, value int
		for range 4 * each {
			select {
			case value = <-a:
			case value = <-b:
			case value = <-c:
			case value = <-d:
			}
			sum += value
		}
		expect(sum, 4*sumBelow(each))
	})
}

func mutex(size int) float64 {
	each := divCeil(size, 8)
	return perOperation(8*each, func() {
		var lock sync.Mutex
		var workers sync.WaitGroup
		counter := 0
		for range 8 {
			workers.Go(func() {
				for range each {
					lock.Lock()
					counter++
					lock.Unlock()
				}
			})
		}
		workers.Wait()
		expect(counter, 8*each)
	})
}

func ring(goroutines int) float64 {
	const laps = 20
	return perOperation(laps*goroutines, func() {
		first := make(chan int, 1)
		last := first
		for range goroutines {
			next := make(chan int, 1)
			go relay(last, next)
			last = next
		}
		token := 0
		for range laps {
			first <- token
			token = <-last
		}
		expect(token, laps*goroutines)
		close(first)
		_, isOpen := <-last
		expect(isOpen, false)
	})
}

func timeout(contexts int) float64 {
	return perOperation(contexts, func() {
		for range contexts {
			ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
			cancel()
			expect(ctx.Err() != nil, true)
		}
	})
}
