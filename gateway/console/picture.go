package console

import (
	"context"
	"encoding/base64"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// pictureURL returns an image as a data URL, shrunk to fit a square, or "" for a tensor that is no image.
func pictureURL(ctx context.Context, value tensor.Tensor, maxSide int) string {
	ctx, release := memory.Detach(ctx) // so that many pictures do not add up
	defer release()
	image, err := pixels.FromTensor(value)
	if isFile := value.DType() == tensor.Bytes && value.Rank() == 0; isFile {
		image, err = pixels.Decode(ctx, []byte(tensor.Values[string](value)[0]), pixels.Options{})
	}
	if err != nil {
		return ""
	}

	if longSide := max(image.Width, image.Height); longSide > maxSide {
		width := max(1, image.Width*maxSide/longSide)
		height := max(1, image.Height*maxSide/longSide)
		image, err = image.Resize(width, height, pixels.PillowBilinear)
		if err != nil {
			return ""
		}
	}
	file, _ := image.PNG() // this fails only for an empty image
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(file)
}

// displays returns the latest images of each step that shows some, in the ensemble that the query names.
func (h handler) displays(c *gin.Context, config *configs.Config, grant gateway.Grant) (any, error) {
	e, err := catalog.Named(config, grant, c.Query("name"))
	if err != nil {
		return nil, err
	}

	account := h.service.Memory().NewAccount(c.Request.Context())
	defer account.Close()
	var shown []gin.H
	steps, _ := e.Unwrapped().Plan.Describe()
	for _, step := range steps {
		display := step.Metrics.Display()
		if display.Serial == 0 {
			continue
		}
		var pictures []string
		for _, image := range display.Images[:min(len(display.Images), maxValues)] {
			if url := pictureURL(account, image, answerDetail.pictureSide); url != "" {
				pictures = append(pictures, url)
			}
		}
		shown = append(shown, gin.H{
			"step":     step.Name,
			"title":    display.Title,
			"width":    display.Width,
			"height":   display.Height,
			"serial":   display.Serial,
			"count":    len(display.Images),
			"pictures": pictures,
		})
	}
	return shown, nil
}
