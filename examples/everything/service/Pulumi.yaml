name: service
runtime: yaml
description: Stands in for a service's own resources; a Stash needs no provider.

config:
  release: {type: string}
  queue: {type: string}
  database: {type: object}

resources:
  connection:
    type: pulumi:index:Stash
    properties:
      input: postgres://shop:${database.password}@db.internal/${database.name}
  consumer:
    type: pulumi:index:Stash
    properties:
      input: release ${release} reads ${queue}

outputs:
  url: ${connection.input}
  job: ${consumer.input}
