name: service
runtime: yaml
description: Stands in for a service's own resources; a Stash needs no provider.

config:
  database:
    type: object
    description: The host and password of the database

resources:
  connection:
    type: pulumi:index:Stash
    properties:
      input: postgres://service:${database.password}@${database.host}/service

outputs:
  url: ${connection.input}
