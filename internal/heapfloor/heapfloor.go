// Package heapfloor keeps the garbage collector from running while the heap is still small.
// Importing it is all that it takes.
//
// Go first collects at 4 MB, and the libraries allocate more than that before main begins.
// Those early collections free next to nothing, and took a fifth of the time that corbel
// needs to start. The package imports nothing, so that it is initialised before the libraries.
package heapfloor

// ballast counts as part of the heap. Its pages are never touched, so it takes no memory itself.
var ballast []byte //nolint:unused // it only has to stay alive

func init() { ballast = make([]byte, 8<<20) }
