package stage

import (
	"fmt"
	"path"
)

// ReadLogins returns the content of pull secrets, given by name or path. One that can't be read or fails
// its check makes the stage Unavailable, since its Secret may be on its way.
func ReadLogins(secrets []string, read func(string) ([]byte, error), check func([]byte) error) (logins [][]byte, lacking *Outcome) {
	for _, secret := range secrets {
		login, err := read(secret)
		if err == nil {
			err = check(login)
		}
		if err != nil {
			return nil, &Outcome{Unavailable, Brief(fmt.Sprintf("the pull secret %s: %v", path.Base(secret), err))}
		}
		logins = append(logins, login)
	}
	return logins, nil
}
