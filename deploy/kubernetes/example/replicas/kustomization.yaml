# A Job can't be changed once it exists, so it is applied apart from the daemons.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
