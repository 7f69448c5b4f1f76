package console

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// picture returns an image's file or pixels as a data URL, shrunk to fit a square, or "" for any other tensor.
func picture(ctx context.Context, t tensor.Tensor, side int) string {
	m, err := pixels.FromTensor(t)
	if t.DType() == tensor.Bytes && t.Rank() == 0 {
		m, err = pixels.Decode(ctx, []byte(tensor.Values[string](t)[0]), pixels.Options{})
	}
	if long := max(m.Width, m.Height); err == nil && long > side {
		m, err = m.Resize(max(1, m.Width*side/long), max(1, m.Height*side/long), pixels.PillowBilinear)
	}
	if err != nil {
		return ""
	}
	file, _ := m.PNG() // it fails only for an image that is empty
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(file)
}

// displays returns the latest images of each step that shows some, in the ensemble that the query names.
func displays(c *gin.Context, config *configs.Config, grant gateway.Grant) (any, error) {
	e, err := catalog.Named(config, grant, c.Query("name"))
	if err != nil {
		return nil, err
	}
	var shown []gin.H
	steps, _ := e.Unwrapped().Plan.Describe()
	for _, step := range steps {
		d := step.Label.Display()
		if d.Serial == 0 {
			continue
		}
		var pictures []string
		for _, image := range d.Images[:min(len(d.Images), maxValues)] {
			pictures = append(pictures, picture(c.Request.Context(), image, answerDetail.side))
		}
		shown = append(shown, gin.H{
			"step": step.Name, "title": d.Title, "width": d.Width, "height": d.Height, "serial": d.Serial, "count": len(d.Images),
			"pictures": slices.DeleteFunc(pictures, func(url string) bool { return url == "" }),
		})
	}
	return shown, nil
}
