package v2codec

import "github.com/tutti-gateway/tutti/kserve"

func invalidf(format string, args ...any) error {
	return kserve.Errorf(kserve.Invalid, format, args...)
}

// within adds to an error which tensor it is about.
func within(role, name string, err error) error {
	if err == nil {
		return nil
	}
	return kserve.Errorf(kserve.CodeOf(err), "%s %.80q: %v", role, name, err)
}

// inReply blames the server for what is wrong with a message.
func inReply(err error) error {
	if code := kserve.CodeOf(err); code == kserve.Invalid || code == kserve.Unsupported {
		return kserve.Errorf(kserve.BadReply, "the server's reply is malformed: %v", err)
	}
	return err
}
