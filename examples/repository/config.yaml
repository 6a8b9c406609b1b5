# The production fleet. Each cluster is a context of one kubeconfig.
clusters:
  - name: canary
    kubeconfig: ~/.kube/config
    context: canary
    labels: {env: production, ring: "0"}
    vars: {DOMAIN: example.com}
  - name: eu
    kubeconfig: ~/.kube/config
    context: eu
    labels: {env: production}
    vars: {DOMAIN: example.eu}
  - name: us
    kubeconfig: ~/.kube/config
    context: us
    labels: {env: production}
    vars: {DOMAIN: example.com}
