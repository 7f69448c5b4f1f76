package transformer

import (
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// sparseKeys are the keys of the sparse head, with the values of the SpladePooling module of sentence-transformers.
type sparseKeys struct {
	SparsePooling    string `key:"sparse_pooling" enum:"max,sum" doc:"For head: sparse. How a word's weights at each token become one. It defaults to max."`
	SparseActivation string `key:"sparse_activation" enum:"relu,log1p_relu" doc:"For head: sparse. With relu, the default, a logit x weighs log(1 + max(x, 0)). log1p_relu takes log(1 + w) of that weight again."`
}

func (k sparseKeys) sparsePooling(head modelconfig.Head) (nn.SparsePooling, error) {
	if head != modelconfig.Sparse && k != (sparseKeys{}) {
		return nn.SparsePooling{}, dag.KeyErrorf("head", "sparse_pooling and sparse_activation are only for head: sparse")
	}
	return nn.SparsePooling{Sums: k.SparsePooling == "sum", LogsTwice: k.SparseActivation == "log1p_relu"}, nil
}
