apiVersion: fleet.m.tfleet.io/v1alpha1
kind: TemplateVersion
metadata:
  name: lab-v1
spec:
  forProvider:
    template: lab
    source:
      inline:
        main.tf: |
          variable "size" { default = "small" }
          output "machine" { value = "${var.size}, v1" }
---
apiVersion: fleet.m.tfleet.io/v1alpha1
kind: TemplateVersion
metadata:
  name: lab-v2
spec:
  forProvider:
    template: lab
    source:
      inline:
        main.tf: |
          variable "size" { default = "small" }
          output "machine" { value = "${var.size}, v2" }
---
# Change activeVersionRef to promote a version, or to roll back.
apiVersion: fleet.m.tfleet.io/v1alpha1
kind: Template
metadata:
  name: lab
spec:
  forProvider:
    activeVersionRef: { name: lab-v1 }
    access: { groups: [researchers] }
---
apiVersion: fleet.m.tfleet.io/v1alpha1
kind: Group
metadata:
  name: researchers
spec:
  forProvider:
    members: [ann]
---
apiVersion: fleet.m.tfleet.io/v1alpha1
kind: User
metadata:
  name: ann
spec:
  forProvider:
    role: developer
---
# It stays on one version, whichever is active.
apiVersion: fleet.m.tfleet.io/v1alpha1
kind: Workspace
metadata:
  name: canary
spec:
  forProvider:
    source:
      template: { name: lab, versionRef: { name: lab-v2 } }
    variables:
      - { name: size, value: large }
