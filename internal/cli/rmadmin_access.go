package cli

import (
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
)

func refreshSettings(part api.SettingsPart) func(adminCall) error {
	return func(call adminCall) error {
		return call.connection.with(func(manager *client.Client) error {
			response, err := manager.RefreshSettings(call.command.Context(), &api.RefreshSettingsRequest{Part: part})
			if err != nil {
				return err
			}
			return call.writeRefresh(response, nil, "those settings have not changed")
		})
	}
}

func getGroups(call adminCall) error {
	return call.connection.with(func(manager *client.Client) error {
		ctx, users := call.command.Context(), call.args
		if len(users) == 0 {
			caller, err := manager.GetCaller(ctx, &api.GetCallerRequest{})
			if err != nil {
				return err
			}
			users = []string{caller.GetUser()}
		}
		var lines []string
		groups := map[string][]string{}
		for _, user := range users {
			response, err := manager.GetGroups(ctx, &api.GetGroupsRequest{User: user})
			if err != nil {
				return err
			}
			groups[user] = append([]string{}, response.GetGroups()...)
			lines = append(lines, strings.Join(append([]string{user, ":"}, response.GetGroups()...), " "))
		}
		if call.asJSON {
			return render.JSONLine(call.command.OutOrStdout(), groups)
		}
		return writeLines(call.command, lines)
	})
}
