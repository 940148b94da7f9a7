# What the stacks in examples/stacks name as their repository.
apiVersion: deployments.plural.sh/v1alpha1
kind: GitRepository
metadata:
  name: examples
spec:
  url: file:///repositories/examples
