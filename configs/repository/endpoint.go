package repository

import (
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// makeEndpoints gives a model its Endpoint, and returns an endpoint for each of the model's plans: none if it did not
// compile, and two if it has a row view.
func (m *Model) makeEndpoints(set *dag.Set) []*endpoint.Endpoint {
	if m.Plan == nil {
		m.Endpoint = &endpoint.Endpoint{Name: m.Name, Version: m.Version, Ready: m.Ready}
		return nil
	}
	m.Endpoint = m.newEndpoint(m.Plan)
	if !m.Whole() {
		m.Endpoint.Layout = fusedLayout{}
		return []*endpoint.Endpoint{m.Endpoint}
	}
	m.Endpoint.Layout = wholeLayout{m}
	if !m.newest {
		return []*endpoint.Endpoint{m.Endpoint}
	}
	view, _ := set.Plan(m.Name) // addGraph has added the row view
	byRows := m.newEndpoint(view)
	byRows.Wrapped = m.Endpoint
	return []*endpoint.Endpoint{m.Endpoint, byRows}
}

func (m *Model) newEndpoint(plan *dag.Plan) *endpoint.Endpoint {
	e := endpoint.New(plan)
	e.Name = m.Name
	e.Version = m.Version
	e.Superseded = !m.newest
	e.MayKeepBatchAxis = true
	return e
}

// Endpoints returns an endpoint for each plan of the models, once Attach has been called.
func (r *Repository) Endpoints() []*endpoint.Endpoint { return r.endpoints }

// Find implements dag.Directory. A name that is no model's may be that of an ensemble in the overlay.
func (r *Repository) Find(set *dag.Set, name string, version int64) (dag.Callee, error) {
	for _, m := range r.Versions(name) {
		wanted := m.Version == strconv.FormatInt(version, 10)
		if version < 0 {
			wanted = m.newest
		}
		if wanted && m.Plan != nil {
			return dag.Callee{Plan: m.Plan, Unsplit: m.Whole()}, nil
		}
	}
	plan, err := set.Plan(name)
	if err != nil {
		return dag.Callee{}, err
	}
	isModel := slices.ContainsFunc(r.endpoints, func(e *endpoint.Endpoint) bool { return e.Plan == plan })
	if isModel {
		return dag.Callee{}, dag.Errorf(dag.NotFound, "its version %d is not served", version)
	}
	return dag.Callee{Plan: plan}, nil
}

// fusedLayout is the layout of a fused ensemble. Its plan takes rows, in which a scalar stands for dims [1].
type fusedLayout struct{ endpoint.Rows }

func (l fusedLayout) BatchType(port tensor.Type) tensor.Type {
	if port.Rank() == 0 {
		port.Shape = []int{1}
	}
	return l.Rows.BatchType(port)
}

func (fusedLayout) Unpack(rows []dag.Row, _ int) ([]dag.Row, error) {
	items := make([]dag.Row, len(rows))
	for i, row := range rows {
		items[i].Values = slices.Clone(row.Values)
		for port, value := range row.Values {
			if !value.Absent() && value.Rank() == 0 {
				items[i].Values[port], _ = value.Reshape(1) // which always fits
			}
		}
	}
	return items, nil
}

// wholeLayout is the endpoint.WholeLayout of a model whose one row has the tensors as they are on the wire.
type wholeLayout struct{ model *Model }

func (l wholeLayout) BatchSize(inputs []tensor.Tensor) (int, error) { return l.model.Batch(inputs) }

func (wholeLayout) BatchType(port tensor.Type) tensor.Type { return port }

func (wholeLayout) ItemType(port tensor.Type) tensor.Type {
	if port.Rank() > 0 {
		port.Shape = port.Shape[1:]
	}
	return port
}

func (l wholeLayout) Pack(items []dag.Row) (rows []dag.Row, err error) {
	inputs := l.model.Plan.Inputs()
	rows = dag.NewRows(1, len(inputs))
	if len(items) == 0 { // every input stays absent
		return rows, nil
	}
	for port, in := range inputs {
		rows[0].Values[port], err = dag.Stack(dag.Column(items, port), in)
		if err != nil {
			return nil, dag.Errorf(dag.Invalid,
				"input %q must have the same shape in every row, since the model takes one tensor", in.Name)
		}
	}
	return rows, nil
}

func (l wholeLayout) Unpack(rows []dag.Row, count int) ([]dag.Row, error) {
	outputs := l.model.Plan.Outputs()
	items := dag.NewRows(count, len(outputs))
	for port, output := range outputs {
		value := rows[0].Values[port]
		if !output.Hidden && !dag.SplitInto(items, port, value) {
			return nil, dag.Errorf(dag.Invalid,
				"output %q is %s, which has no row for each of the %d instances", output.Name, value, count)
		}
	}
	return items, nil
}
