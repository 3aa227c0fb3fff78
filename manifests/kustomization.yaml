# For people without Helm: kubectl apply -k manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- install.yaml
# Set newName and newTag to where you pushed the image.
images:
- name: localhost/kube-tether
  newTag: dev
