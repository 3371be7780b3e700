# docs/operations.md lists the Secrets and the volume that these expect.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replicas
  - disruption-budget.yaml
  - services.yaml
configMapGenerator:
  - name: shardfeed
    files:
      - shardfeed.toml
    options:
      disableNameSuffixHash: true # The daemons reload it, so a change need not replace them.
