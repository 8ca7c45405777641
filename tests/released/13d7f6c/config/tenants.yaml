# Every key of the release's tenants file.
tenants:
  - name: support
    keys: "sha256:0000000000000000000000000000000000000000000000000000000000000004"
    models: small
    weight: 0.5
    limits: {requests-per-minute: 60, tokens-per-minute: 10000, concurrent-requests: 2}
  - name: defaults
admin_keys: "sha256:0000000000000000000000000000000000000000000000000000000000000005"
api_keys: another-plain-key
