// Command echo is the app behind the proxy in the lab. It answers with its name, and with what it was asked.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/websocket"
)

type requestCount struct{}

func answer(w http.ResponseWriter, r *http.Request) {
	count := r.Context().Value(requestCount{}).(*int)
	*count++
	switch {
	case strings.HasSuffix(r.URL.Path, "/socket"):
		websocket.Handler(func(c *websocket.Conn) { _, _ = io.Copy(c, c) }).ServeHTTP(w, r)
	// As if it had closed the idle connection just when the proxy used it again.
	case r.URL.Path == "/closing" && *count > 1:
		panic(http.ErrAbortHandler)
	default:
		body, _ := io.ReadAll(r.Body)
		words := fmt.Sprintln(os.Getenv("NAME"), r.RequestURI, r.Header.Get("X-Forwarded-Prefix"), r.Header.Get("Authorization"), string(body))
		fmt.Fprint(w, strings.Join(strings.Fields(words), " "))
	}
}

func main() {
	server := &http.Server{
		Addr:    ":8080",
		Handler: http.HandlerFunc(answer),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, requestCount{}, new(int))
		},
	}
	log.Fatal(server.ListenAndServe())
}
