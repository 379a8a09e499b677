// The http workload, for Go: the routes of gokern's example on net/http, or a bare loop.
//
// Usage: peer [bare]
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

const response = "HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\n" +
	"Content-Length: 6\r\n\r\nhello\n"

func main() {
	listener, err := net.Listen("tcp4", ":80")
	if err != nil {
		panic(err)
	}
	fmt.Println("listening on port 80")
	if len(os.Args) == 1 {
		http.HandleFunc("/hello", hello)
		http.HandleFunc("/spin", spin)
		panic(http.Serve(listener, nil))
	}
	for {
		connection, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		go bare(connection)
	}
}

// bare parses nothing, and takes each read for one request.
func bare(connection net.Conn) {
	defer connection.Close()
	request, reply := make([]byte, 4096), []byte(response)
	for {
		if _, err := connection.Read(request); err != nil {
			return
		}
		if _, err := connection.Write(reply); err != nil {
			return
		}
	}
}

func hello(w http.ResponseWriter, _ *http.Request) {
	// gokern's server sends no date either.
	w.Header()["Date"] = nil
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	io.WriteString(w, "hello\n")
}

func spin(w http.ResponseWriter, request *http.Request) {
	millis, _ := strconv.Atoi(request.FormValue("ms"))
	turns := 0
	for start := time.Now(); time.Since(start) < time.Duration(millis)*time.Millisecond; {
		turns++
	}
	fmt.Fprintf(w, "spun %d times in %d ms\n", turns, millis)
}
