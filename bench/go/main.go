// The workloads, for Go. Each does the same work as its namesake in ../gokern.
//
// Usage: peer [WORKLOAD PROCS SIZE ROUNDS]
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
)

// A workload takes its size, checks its result and returns its samples.
type workload func(size int) []float64

func single(measure func(size int) float64) workload {
	return func(size int) []float64 { return []float64{measure(size)} }
}

var workloads = map[string]workload{
	"yield":       single(yielding),
	"pingpong":    single(pingpong),
	"spawn":       single(spawn),
	"skynet":      single(skynet),
	"mpmc":        single(mpmc),
	"select":      single(select4),
	"mutex":       single(mutex),
	"ring":        single(ring),
	"timeout":     single(timeout),
	"message-256": single(message256),
	"select-64":   single(select64),
	"sleepers":    single(sleepers),
	"rwlock":      single(rwlock),
	"allocate":    single(allocate),
	"copy-small":  single(copySmall),
	"copy-large":  single(copyLarge),
	"recursion":   single(recursion),
	"print":       single(printing),
	"fan-out":     single(fanOut),
	"parked":      single(parked),
	"wake-50ms":   wake50ms,
	"sleep-100us": sleep100us,
	"urgent-1ms":  urgent1ms,
	"stw":         stw,
	"stw-clear":   stwClear,
	"gc-call":     gcCall,
	"trees-tenth": single(treesTenth),
	"trees":       single(trees),
	"map-churn":   single(mapChurn),
}

func main() {
	fmt.Println("ready")
	if len(os.Args) == 1 {
		return
	}
	round, procs, size, rounds := workloads[os.Args[1]], argument(2), argument(3), argument(4)
	runtime.GOMAXPROCS(procs)
	line := []any{"samples"}
	for range rounds {
		for _, sample := range round(size) {
			line = append(line, sample)
		}
	}
	fmt.Println(line...)
}

func argument(index int) int {
	number, err := strconv.Atoi(os.Args[index])
	expect(err, nil)
	return number
}
