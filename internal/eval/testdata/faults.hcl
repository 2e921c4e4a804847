# Each line that ends in "### TEXT" must have a fault with that text, and no other may have one.
project "t" {}
include = ["missing.hcl"] ### There is no file missing.hcl
region  = "x"             ### values go in a vars

vars {
  a      = var.b
  b      = var.a ### var.a -> var.b -> var.a
  output = stack.plain.x ### enabled is needed before any stack has run
  secret = sensitive("hunter2-value")
  twice  = { k = 1, k = 2 } ### "k" is already set
}

defaults "exec" { apply = ["true"] }
defaults "exce" {} ### Did you mean "exec"
stacks "exec" "x" {} ### Did you mean "stack"
stack "exec" {} ### stack "KIND" "NAME"
stack "exec" "a/b" {} ### cannot be a name
stack "exec" "plain" {}
stack "exec" "plain" {} ### already has a stack "plain"
stack "exec" "off" { enabled = false }
stack "exec" "many" { for_each = ["eu", "us"] }

stack "exec" "f1" { for_each = stack.plain.names } ### for_each is needed before any stack has run
stack "exec" "f2" { for_each = [1] } ### strings only
stack "exec" "f3" { for_each = ["a", "a"] } ### in the list twice
stack "exec" "f4" { for_each = [var.secret] } ### cannot be sensitive
stack "exec" "f5" { for_each = ["../x"] } ### cannot be part of an address
stack "exec" "f6" { enabled = var.output }
stack "exec" "z1" { id = "many:eu" } ### both have the id

stack "exec" "refs" {
  depends_on = ["plain"] ### no quotes around them
  inputs = {
    cycle    = var.a
    disabled = stack.off.x ### off is not enabled
    instance = stack.many["ue"].x ### has no instance "ue"
    path     = stack["/plian"].x ### Did you mean "/plain"
    computed = stack[stack.plain.name].x ### but no outputs
    each     = each.key ### a stack that has for_each
    own      = self.outputs.x ### only in tasks
    bare     = secret ### Did you mean var.secret
    function = lenght([]) ### Did you mean "length"
    file     = file("nope.txt") ### there is no file nope.txt
    env      = env("UNSET") ### UNSET is not set
    guarded  = try(var.undefined, "fine")
  }
}

stack "exec" "settings" {
  apply   = ["echo", "--password=${var.secret}"] ### Pass it in env
  destroy = "rm x" ### must be a list of strings
  check   = [] ### needs at least the program
  timeout = 30 ### a duration with its unit
  env     = { "A=B" = "c" } ### holds = or NUL
  inputs {} ### Write it with an equals sign
  hook "h" {
    on      = ["after_aply"] ### Did you mean "after_apply"
    command = ["true"]
  }
  hook "early" {
    on      = ["before_apply"]
    command = ["echo", self.outputs.x] ### hooks that run after an apply
  }
}

stack "exec" "required" { apply = null } ### needs apply
stack "exec" "self" { inputs = { x = stack.self.x } } ### self -> self
