package client

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// Applications walks the matching applications, newest first. An error is the last item.
func (c *Client) Applications(ctx context.Context, request *api.ListApplicationsRequest) iter.Seq2[*api.ApplicationReport, error] {
	return pages(request.GetPageToken(), func(token string) ([]*api.ApplicationReport, string, error) {
		next := &api.ListApplicationsRequest{}
		proto.Merge(next, request)
		next.PageToken = token
		page, err := c.ListApplications(ctx, next)
		return page.GetReports(), page.GetNextPageToken(), err
	})
}

// Containers walks an application's containers in the order of their grants. An error is the last item.
func (c *Client) Containers(ctx context.Context, applicationID string) iter.Seq2[*api.Container, error] {
	return pages("", func(token string) ([]*api.Container, string, error) {
		page, err := c.ListContainers(ctx, &api.ListContainersRequest{ApplicationId: applicationID, PageToken: token})
		return page.GetContainers(), page.GetNextPageToken(), err
	})
}

func pages[Item any](first string, fetch func(token string) (items []Item, next string, err error)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for token := first; ; {
			items, next, err := fetch(token)
			if err != nil {
				var none Item
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if token = next; token == "" {
				return
			}
		}
	}
}
