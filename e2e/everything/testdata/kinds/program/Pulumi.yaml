name: kinds
runtime: yaml
config:
  given: {type: string}
resources:
  text: {type: "pulumi:index:Stash", properties: {input: "${given}"}}
