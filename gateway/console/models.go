package console

import (
	"cmp"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag/residency"
	"github.com/tutti-gateway/tutti/gateway"
)

// demandStatus lists the models that are loaded on demand, as far as a caller may know of them.
func demandStatus(config *configs.Config, grant gateway.Grant) gin.H {
	var statuses []residency.Status
	for _, plan := range config.AllPlans() {
		statuses = append(statuses, plan.Models()...)
	}
	byName := func(a, b residency.Status) int {
		return cmp.Or(cmp.Compare(a.Ensemble, b.Ensemble), cmp.Compare(a.Step, b.Step))
	}
	slices.SortFunc(statuses, byName)
	statuses = slices.CompactFunc(statuses, func(a, b residency.Status) bool { return byName(a, b) == 0 })

	models := []gin.H{}
	for _, status := range statuses {
		if grant.Allows(status.Ensemble) != nil {
			continue
		}
		models = append(models, gin.H{
			"ensemble":  status.Ensemble,
			"step":      status.Step,
			"state":     status.State,
			"refusal":   errorText(status.Refusal),
			"bytes":     status.Bytes,
			"waiting":   status.Waiters,
			"loads":     status.Loads,
			"failures":  status.Failures,
			"evictions": status.Evictions,
			"lastLoad":  millis(status.LastLoad),
		})
	}

	reply := gin.H{"models": models}
	if grant.Allows(gateway.AllEnsembles) == nil {
		usage := config.OnDemand().Usage()
		reply["memory"] = gin.H{"used": usage.Used, "room": usage.Room, "limit": usage.Limit}
	}
	return reply
}
