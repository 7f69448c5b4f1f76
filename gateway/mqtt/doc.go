// Package mqtt has the two doors for MQTT: a Client of a broker, and a Server to which clients connect themselves.
//
// For the first, start at Connect in client.go. A Client answers each message at least once, over one brokerConn at a
// time. For the second, start at NewServer in server.go. A Server has a serverConn for each client, and tries each
// request once. The two doors share only their routes and the rules for topics.
package mqtt
