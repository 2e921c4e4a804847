project "released" {}

defaults "exec" {
  apply = ["sh", "-c", "echo making; cp \"$CORBEL_INPUTS\" \"$CORBEL_OUTPUTS\""]
}

stack "exec" "kept" {
  inputs = { password = decrypt("corbel:v1:age10uzuqcesql35u99amq48zukutc4e5m9tzm9kjh25llznwqueqelqd7v22n:YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBJRTJWMUpIOE4xSDZhOHVGS2hRdVE0ZXRFVHBrdVFKMVFvR2ZoTTIra1RnCndkVThlN3Q0QUh1RW1tMlVMUnJRUVB4NHE2dWpOZEZIcWN5cXBwdGF6aW8KLS0tIFZCbTBwTFVuQ1p5N3J4d1RoS2FjdWNLbUJVeFk0M2xxT0drMHFmcktaSm8KevywE+Kl/e0yxk/kHFRxdgLGh4gJTbC/lFdTldsA56x/Go0hqkk55JvqlnQ4bo0="), dir = self.folder }
  env    = { A = "b" }
  watch  = ["watched.txt"]
}

stack "exec" "pending" {
  inputs = { n = 111111111111111111, password = stack.kept.password }
}
