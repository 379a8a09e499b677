// How long things take while other goroutines hold the Ps, in microseconds.

package main

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func wake50ms(samples int) []float64 {
	defer background(1, spin)()
	return lateness(50*time.Millisecond, samples)
}

func sleep100us(samples int) []float64 {
	return lateness(100*time.Microsecond, samples)
}

func urgent1ms(samples int) []float64 {
	defer background(4, spin)()
	return lateness(time.Millisecond, samples)
}

func stw(samples int) []float64 {
	defer background(1, spin)()
	return pauses(samples)
}

func stwClear(samples int) []float64 {
	memory := bytes.Repeat([]byte{1}, 256<<20)
	stop := background(1, func(stop *atomic.Bool) {
		for !stop.Load() {
			clear(memory)
		}
	})
	result := pauses(samples)
	stop()
	expect(memory[len(memory)-1], 0)
	return result
}

// spin makes no call: the load is an intrinsic.
func spin(stop *atomic.Bool) {
	for !stop.Load() {
	}
}

// background starts work on count goroutines, and returns the function that stops them.
func background(count int, work func(stop *atomic.Bool)) func() {
	var stop atomic.Bool
	var started, finished sync.WaitGroup
	started.Add(count)
	for range count {
		finished.Go(func() {
			started.Done()
			work(&stop)
		})
	}
	started.Wait()
	return func() {
		stop.Store(true)
		finished.Wait()
	}
}

func lateness(duration time.Duration, samples int) []float64 {
	result := make([]float64, samples)
	for index := range result {
		result[index] = micros(timed(func() { time.Sleep(duration) }) - duration)
		expect(result[index] >= 0, true)
	}
	return result
}

func pauses(samples int) []float64 {
	var stats runtime.MemStats
	result := make([]float64, samples)
	for index := range result {
		// Lets the other goroutine get back to its work.
		time.Sleep(time.Millisecond)
		result[index] = micros(timed(func() { runtime.ReadMemStats(&stats) }))
	}
	expect(stats.Sys > 0, true)
	return result
}
