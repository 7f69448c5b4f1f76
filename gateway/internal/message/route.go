package message

// Route leads the messages of a topic to an ensemble.
type Route struct {
	// Topic has the requests. In MQTT it is a filter, which may have wildcards.
	Topic string
	// Ensemble is empty for the default one.
	Ensemble string
	// Out gets the answers. If it is empty, that is the request's topic with -out after it.
	Out string
	// Dead gets Kafka's records that have no answer. If it is empty, that is Topic with -dead after it.
	Dead string
}
