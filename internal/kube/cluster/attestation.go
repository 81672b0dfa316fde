package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/outfit/outfit/internal/node/attestation"
)

const (
	joinConfig = "join-config"
	configKey  = "attestationConfig"
	backupKey  = "attestationConfig_backup"
	saltKey    = "measurementSalt"
)

// Attestation returns the stored configuration, or the one before it.
func (c *Cluster) Attestation(ctx context.Context, previous bool) (config attestation.Config, _ error) {
	key := configKey
	if previous {
		key = backupKey
	}
	_, err := c.Plan(ctx, Edit{name: joinConfig, apply: func(stored *corev1.ConfigMap) (_ []string, err error) {
		if stored.Data[key] == "" {
			return nil, errors.New("it has no " + key)
		}
		config, err = attestation.Parse(key, []byte(stored.Data[key]))
		return nil, err
	}})
	return config, err
}

type registerValue struct {
	attestation.Register
	attestation.Measurement
}

func (m registerValue) String() string {
	text := fmt.Sprintf("%d %s", m.Register, m.Expected)
	if m.WarnOnly {
		text += " (warns only)"
	}
	return text
}

func measurementsOf(config attestation.Config) (all []registerValue) {
	for _, register := range config.Registers() {
		all = append(all, registerValue{attestation.Register(register), config.Measurements[attestation.Register(register)]})
	}
	return all
}

// ApplyAttestation keeps what it replaces as the backup. An equal configuration changes nothing.
func ApplyAttestation(config attestation.Config) Edit {
	return Edit{name: joinConfig, creates: true, apply: func(stored *corev1.ConfigMap) (lines []string, _ error) {
		text := stored.Data[configKey]
		current, err := attestation.Parse(configKey, []byte(text))
		if err != nil && text != "" {
			current = attestation.Config{}
			lines = []string{"- a configuration that Outfit can't read, which stays as the backup"}
		}
		stored.Data[configKey] = string(config.Encode())
		if text != "" {
			stored.Data[backupKey] = text
		}
		if stored.ResourceVersion == "" {
			stored.BinaryData = map[string][]byte{saltKey: make([]byte, 32)}
			_, _ = rand.Read(stored.BinaryData[saltKey]) // it never fails
		}
		return append(lines, difference("register", measurementsOf(current), measurementsOf(config))...), nil
	}}
}
