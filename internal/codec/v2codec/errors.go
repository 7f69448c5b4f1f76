package v2codec

import "github.com/tutti-gateway/tutti/kserve"

func invalidf(format string, args ...any) error {
	return kserve.Errorf(kserve.Invalid, format, args...)
}

// aboutTensor prefixes an error with the tensor that it is about. The role is "input" or "output". A nil error stays nil.
func aboutTensor(role, name string, err error) error {
	if err == nil {
		return nil
	}
	return kserve.Errorf(kserve.CodeOf(err), "%s %.80q: %v", role, name, err)
}

// blameServer turns the error for an invalid message into one that blames the server that sent it.
func blameServer(err error) error {
	if code := kserve.CodeOf(err); code == kserve.Invalid || code == kserve.Unsupported {
		return kserve.Errorf(kserve.BadReply, "the server's reply is malformed: %v", err)
	}
	return err
}
