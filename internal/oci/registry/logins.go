package registry

import (
	"context"
	"errors"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// Logins are Docker configurations, as pull secrets hold them. The first with a login for a host counts.
type Logins [][]byte

// CheckLogin returns an error, which quotes none of it, if a configuration can't be read.
func CheckLogin(config []byte) error {
	if _, err := credentials.NewMemoryStoreFromDockerConfig(config); err != nil {
		return errors.New("it doesn't hold a Docker configuration with auths")
	}
	return nil
}

func (l Logins) credential(ctx context.Context, host string) (auth.Credential, error) {
	names := []string{host}
	if host == "registry-1.docker.io" {
		names = append(names, "index.docker.io", "docker.io")
	}
	for _, config := range l {
		logins, err := credentials.NewMemoryStoreFromDockerConfig(config)
		if err != nil {
			return auth.EmptyCredential, CheckLogin(config)
		}
		for _, name := range names {
			if found, err := logins.Get(ctx, name); err != nil || found != auth.EmptyCredential {
				return found, err
			}
		}
	}
	return auth.EmptyCredential, nil
}
