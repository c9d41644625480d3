package pool

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/remote"
)

// A connection ends after two failed probes in a row. A hang is thus noticed after one interval and
// two timeouts, which is within ten seconds unless there are many links; see supervisor.interval.
const (
	probeInterval = 2 * time.Second
	probeTimeout  = 3500 * time.Millisecond
	retryPause    = 500 * time.Millisecond
	// versionInterval is how often the server's version is read again, since an upgrade need not break the connection.
	versionInterval = time.Minute
)

// identify reads the cluster's ID. It also serves as the probe: unlike a health endpoint, it needs the
// cluster's storage and our credentials to work, and it shows when another cluster has taken over the address.
func (c *connection) identify(ctx context.Context) (clusterID string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return remote.ClusterID(ctx, c.server)
}

// probe ends the connection when the cluster stops answering. A 429 counts as an answer, and the
// watches then show whether the cache is still current.
func (s *supervisor) probe(ctx context.Context, c *connection, clusterID string) {
	lastContact, failing, throttled := time.Now(), false, false
	for pause := s.interval() - s.shareOf(s.interval()); ; {
		select {
		case <-ctx.Done():
			c.lost <- lastContact
			return
		case <-time.After(pause):
		}
		wasThrottled := throttled
		switch answered, err := c.identify(ctx); {
		case err == nil && answered == clusterID:
			lastContact, pause = time.Now(), s.interval()
			failing, throttled = false, false
		case err == nil:
			c.end(refused{clusterChanged})
		case apierrors.IsTooManyRequests(err):
			// A single 429 is not reported as throttling, unless it asks for a long wait.
			pause = delay.RetryAfter(err)
			throttled = failing || pause >= probeInterval
			lastContact, failing = time.Now(), true
		case failing:
			c.end(err)
		default:
			failing, pause = true, retryPause
		}
		if throttled != wasThrottled {
			select {
			case <-c.throttled: // Drop an unread value, so that the send below cannot block.
			default:
			}
			c.throttled <- throttled
		}
	}
}

func (c *connection) readVersion(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	body, err := c.core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).Do(ctx).Raw()
	if err != nil {
		return "", err
	}
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return "", fmt.Errorf("reading the server's version: %w", err)
	}
	return fmt.Sprintf("%.64s", info.GitVersion), nil
}
