# With own-resources.yaml, every value of the release's chart. Here it uses what exists already.
models: [{model: acme/coder}]
existingSecrets: {tenants: my-tenants, ray: my-ray, hub: my-hub, valkey: my-valkey, test: my-test}
modelCache: {existingClaim: my-models}
valkey: {external: "valkey.example:6380", tls: true}
networkPolicy: {enabled: false}
monitoring: {prometheusOperator: false, dashboards: false}
