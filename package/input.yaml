# Describes a step's input, for editors and for validation. The function also
# takes function-pythonic's own apiVersion, so a Composition needs no change.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: composites.fn.corbel-iac.github.io
spec:
  group: fn.corbel-iac.github.io
  scope: Namespaced
  names:
    kind: Composite
    listKind: CompositeList
    plural: composites
    singular: composite
    categories: [crossplane]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The input of one step of a Composition.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            composite:
              type: string
              description: The script, or module.Class from a folder of --module-path.
            inlined:
              type: string
              description: The field of the composite's spec that holds the script. It wins over composite.
            parameters:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              description: What the script reads as self.parameters.
            step:
              type: string
              description: The step's name in logs and in the context. By default, a hash of the script.
            writeConnectionSecretToRef:
              type: object
              description: The first value of self.connectionSecret.
              properties:
                name: {type: string}
                namespace: {type: string}
                resourceName: {type: string}
