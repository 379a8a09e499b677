// Less common shapes of work, in nanoseconds an operation.

package main

import (
	"bytes"
	"fmt"
	"reflect"
	"sync"
	"time"
)

func message256(count int) float64 {
	return perOperation(count, func() {
		messages := make(chan [32]int, 128)
		go func() {
			defer close(messages)
			var message [32]int
			for value := range count {
				for index := range message {
					message[index] = value
				}
				messages <- message
			}
		}()
		sum := 0
		for message := range messages {
			for _, value := range &message {
				sum += value
			}
		}
		expect(sum, 32*sumBelow(count))
	})
}

func select64(size int) float64 {
	each := divCeil(size, 64)
	return perOperation(64*each, func() {
		cases := make([]reflect.SelectCase, 64)
		for index := range cases {
			cases[index] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(producer(each))}
		}
		sum := 0
		for range 64 * each {
			_, value, _ := reflect.Select(cases)
			sum += int(value.Int())
		}
		expect(sum, 64*sumBelow(each))
	})
}

// sleepers counts falling asleep and waking, but not the wait between, when all are asleep.
func sleepers(count int) float64 {
	wait := time.Duration(10*count) * time.Microsecond
	for {
		var asleep, awake sync.WaitGroup
		start := time.Now()
		asleep.Add(count)
		for index := range count {
			deadline := start.Add(wait + time.Duration(index*7919%1000)*time.Microsecond)
			awake.Go(func() {
				asleep.Done()
				time.Sleep(time.Until(deadline))
				expect(time.Until(deadline) <= 0, true)
			})
		}
		asleep.Wait()
		fallingAsleep := time.Since(start)
		awake.Wait()
		if fallingAsleep < wait {
			return float64(fallingAsleep+time.Since(start)-wait) / float64(count)
		}
		wait = fallingAsleep * 3 / 2
	}
}

func rwlock(size int) float64 {
	writes := divCeil(size, 800)
	return perOperation(800*writes, func() {
		var lock sync.RWMutex
		var left, right int
		expect(sumOfWorkers(8, func() (consistent int) {
			for range writes {
				for range 99 {
					lock.RLock()
					if left == right {
						consistent++
					}
					lock.RUnlock()
				}
				lock.Lock()
				left, right = left+1, right+1
				lock.Unlock()
			}
			return consistent
		}), 8*99*writes)
		expect(left, 8*writes)
	})
}

func allocate(size int) float64 {
	count := divCeil(size, 64)
	return perOperation(64*count, func() {
		batches := make(chan [][]byte, 16)
		go func() {
			defer close(batches)
			for range count {
				batch := make([][]byte, 64)
				for index := range batch {
					batch[index] = make([]byte, 16<<(index%8)+index)
					batch[index][0] = 1
				}
				batches <- batch
			}
		}()
		sum := 0
		for batch := range batches {
			for _, block := range batch {
				sum += int(block[0])
			}
		}
		expect(sum, 64*count)
	})
}

func copySmall(copies int) float64 {
	source, target := bytes.Repeat([]byte{1}, 512), make([]byte, 512)
	return perOperation(copies, func() {
		sum := 0
		for index := range uint(copies) {
			offset, length := index%64, 1+index*37%256
			target[length-1] = 0
			copy(target[:length], source[offset:offset+length])
			sum += int(target[length-1])
		}
		expect(sum, copies)
	})
}

// copyLarge measures each KiB.
func copyLarge(kibibytes int) float64 {
	const copies = 16
	length := kibibytes * 1024
	source, target := bytes.Repeat([]byte{1}, length), bytes.Repeat([]byte{2}, length)
	cost := perOperation(copies*kibibytes, func() {
		for index := range byte(copies) {
			source[length-1] = index
			copy(target, source)
		}
	})
	expect(bytes.Equal(source, target), true)
	return cost
}

//go:noinline
func descend(depth int, above *int) int {
	here := *above + 1
	if depth == 0 {
		return 0
	}
	return descend(depth-1, &here) + here
}

func recursion(depth int) float64 {
	return perOperation(100*depth, func() {
		sum := make(chan int)
		for range 100 {
			go func() { sum <- descend(depth, new(int)) }()
			expect(<-sum, sumBelow(depth+1))
		}
	})
}

// The driver checks the lines that printing prints.
func printing(lines int) float64 {
	return perOperation(lines, func() {
		for line := range lines {
			fmt.Println("the quick brown fox jumps over lazy dog", line)
		}
	})
}

func scramble(steps int) int {
	state := uint64(1)
	for range steps {
		state = (state ^ state>>29) * 0xbf58476d1ce4e5b9
	}
	return int(state >> 32)
}

func fanOut(size int) float64 {
	each := divCeil(size, 64)
	expected := 64 * scramble(each)
	return perOperation(64*each, func() {
		expect(sumOfWorkers(64, func() int { return scramble(each) }), expected)
	})
}
