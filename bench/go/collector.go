// The collector: one forced collection, short-lived trees beside a long-lived one, and a map.

package main

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"time"
)

// The nodes of trees of depth 21 and 14.
const liveNodes, shortLivedNodes = 1<<22 - 1, 1<<15 - 1

func gcCall(samples int) []float64 {
	defer background(1, spin)()
	result := make([]float64, samples)
	for index := range result {
		// Lets the spinner get back to its work.
		time.Sleep(time.Millisecond)
		expect(buildTree(3).count(), 3)
		result[index] = micros(timed(runtime.GC))
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	expect(int(stats.NumForcedGC), samples)
	return result
}

// trees returns the nanoseconds for each node.
func trees(count int) float64 {
	perNode, worstPause, peakBytes := churn(liveNodes, count)
	fmt.Println("worst pause", worstPause)
	fmt.Println("peak memory", float64(peakBytes)/(1<<20))
	return perNode
}

// treesTenth returns the worst pause, in microseconds.
func treesTenth(count int) float64 {
	_, worstPause, _ := churn(liveNodes/10, count)
	return worstPause
}

func churn(liveNodes, count int) (perNode, worstPause float64, peakBytes int) {
	// The first collection is not counted: an emulator has yet to translate its code.
	runtime.GC()
	earlier := gcPauses()
	free := freeMemory()
	live, leastFree := buildTree(liveNodes), free
	perNode = perOperation(count*shortLivedNodes, func() {
		for range count {
			expect(buildTree(shortLivedNodes).count(), shortLivedNodes)
			leastFree = min(leastFree, freeMemory())
		}
	})
	expect(live.count(), liveNodes)
	return perNode, worstPauseSince(earlier), free - leastFree
}

func gcPauses() *metrics.Float64Histogram {
	samples := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}}
	metrics.Read(samples)
	return samples[0].Value.Float64Histogram()
}

// worstPauseSince returns the lower edge of the highest bucket that has grown, in microseconds.
func worstPauseSince(earlier *metrics.Float64Histogram) (worst float64) {
	for bucket, count := range gcPauses().Counts {
		if count > earlier.Counts[bucket] {
			worst = earlier.Buckets[bucket] * 1e6
		}
	}
	return worst
}

type treeNode struct{ left, right *treeNode }

func buildTree(nodes int) *treeNode {
	if nodes == 0 {
		return nil
	}
	below := nodes - 1
	return &treeNode{buildTree(below / 2), buildTree(below - below/2)}
}

func (node *treeNode) count() int {
	if node == nil {
		return 0
	}
	return 1 + node.left.count() + node.right.count()
}

const mapEntryCount = 100_000

type mapEntry struct{ id, checksum int }

type lockedMap struct {
	sync.Mutex
	entries map[string]*mapEntry
}

// mapChurn returns the nanoseconds for each step, which inserts an entry, removes the oldest and
// reads another.
func mapChurn(count int) float64 {
	table := &lockedMap{entries: map[string]*mapEntry{}}
	insert := func(id int) {
		table.Lock()
		table.entries[strconv.Itoa(id)] = &mapEntry{id, ^id}
		table.Unlock()
	}
	for id := range mapEntryCount {
		insert(id)
	}
	perStep := perOperation(count, func() {
		for oldest := range count {
			insert(oldest + mapEntryCount)
			table.Lock()
			delete(table.entries, strconv.Itoa(oldest))
			table.Unlock()
			id := oldest + 1 + oldest*7919%mapEntryCount
			table.Lock()
			entry := table.entries[strconv.Itoa(id)]
			table.Unlock()
			expect(*entry, mapEntry{id, ^id})
		}
	})
	expect(len(table.entries), mapEntryCount)
	return perStep
}
