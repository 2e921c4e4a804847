apiVersion: meta.pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-corbel
  annotations:
    meta.crossplane.io/source: github.com/corbel-iac/corbel
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: Runs function-pythonic compositions in a sandbox.
    meta.crossplane.io/readme: |
      Runs compositions that are written for function-pythonic, with no access to
      files, the network or a clock, and with limits on steps, time and memory.
      See docs/function.md in the source.
spec:
  crossplane:
    version: ">=v1.14.0-0"
