package models

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// EncoderOptions are what a step's keys say of its model.
type EncoderOptions struct {
	// Name is what the user calls the model.
	Name string
	// Head, if not empty, overrides the head of the file's architecture.
	Head modelconfig.Head
	// IgnoreKeys are keys that the user knows to be harmless.
	IgnoreKeys []string
	// NextTokens is for the next_token head.
	NextTokens []int
	// Sparse is for the sparse head.
	Sparse nn.SparsePooling
}

// ReadEncoder returns the model that the config.json at path describes, and refuses one that is not implemented.
func ReadEncoder(path string, options EncoderOptions) (*nn.Encoder, error) {
	file, err := readConfigFile(path)
	if err != nil {
		return nil, err
	}
	family, err := findEncoderFamily(file, options.IgnoreKeys)
	if err != nil {
		return nil, refuse(modelconfig.Unimplementedf("%w", err), file, options)
	}
	network, err := family.read(file)
	if err != nil {
		return nil, err
	}
	if err := family.complete(network, options); err != nil {
		return nil, refuse(fmt.Errorf("%s: %w", modelconfig.File, err), file, options)
	}
	encoder := family.encoder(network)
	if encoder.Head == modelconfig.Sparse {
		return encoder, addSparseHead(encoder, file, network.config(), options.Sparse)
	}
	return encoder, nil
}

// findEncoderFamily refuses a file with a key that its family neither follows nor knows to be harmless.
func findEncoderFamily(file configFile, ignoreKeys []string) (encoderFamily, error) {
	family, known := encoders[file.ModelType]
	if !known {
		return family, fmt.Errorf("the architecture %.80q (model_type %.40q) is not implemented: tutti has %s",
			file.Class(), file.ModelType, listNames(encoders))
	}
	if err := family.keys.With(modelconfig.Keys{Harmless: ignoreKeys}).Check(modelconfig.File, file.values); err != nil {
		return family, err
	}
	if family.checkValues != nil {
		if err := family.checkValues(file.values); err != nil {
			return family, err
		}
	}
	for _, key := range family.activationKeys {
		name, given := file.values[key].(string)
		if _, implemented := activations[name]; given && !implemented {
			return family, fmt.Errorf("%s sets %s to %.40q, and only %s are implemented",
				modelconfig.File, key, name, listNames(activations))
		}
	}
	return family, nil
}

// complete gives the network its head, and checks all its settings.
func (f encoderFamily) complete(network encoderNetwork, options EncoderOptions) error {
	c := network.config()
	if err := c.chooseHead(f, options); err != nil {
		return err
	}
	if err := c.checkSizes(); err != nil {
		return err
	}
	takesImages := c.image != nil
	misfitsInput := c.head != modelconfig.Embedding && takesImages != (c.head == modelconfig.ImageClassification)
	if misfitsInput || c.head == modelconfig.NextToken && !f.isDecoder {
		return fmt.Errorf("a %s model cannot have the head %s", c.ModelType, c.head)
	}
	return network.check()
}

// encoder describes a complete network to nn.
func (f encoderFamily) encoder(network encoderNetwork) *nn.Encoder {
	c := network.config()
	description := fmt.Sprintf("a %s model with the %s head", c.ModelType, c.head)
	encoder := &nn.Encoder{
		Network:  network,
		Naming:   checkpoint.Naming{Spellings: f.spellings, Model: description},
		Identity: identityOf(network) + identityOf(c.nextTokens),
		Title:    f.title,
		Image:    c.image,
		Width:    c.Width,
		Head:     c.head,
		Labels:   c.labels,

		OutgrowsFP16: f.outgrowsFP16,
	}
	switch c.head {
	case modelconfig.SequenceClassification, modelconfig.ImageClassification, modelconfig.NextToken:
		encoder.Pooling = c.pooling
	}
	if c.image == nil {
		encoder.Text = network.text()
	}
	if f.isDecoder && c.head == modelconfig.SequenceClassification && c.PadTokenID != nil { // as transformers finds a row's end
		encoder.Text.PoolingSkipsPad = true
		encoder.Text.PadID = *c.PadTokenID
	}
	return encoder
}
