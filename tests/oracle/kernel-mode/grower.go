// Goroutines whose stacks grow many times. It prints how many calls of descend it made.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

const goroutines, depth = 8, 150

//go:noinline
func descend(level int, mark int) int {
	var ballast [128]int
	ballast[level%128] = mark
	if level == 1 {
		runtime.Gosched()
		return ballast[1] - mark + 1
	}
	return descend(level-1, mark) + ballast[level%128] - mark + 1
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < goroutines; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			if descend(depth, 77) != depth {
				panic("wrong sum")
			}
		}()
	}
	group.Wait()
	fmt.Println(goroutines * depth)
}
