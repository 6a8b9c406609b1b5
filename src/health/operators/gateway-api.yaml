# Each condition names the generation that it is about. Nothing counts as failed, since a missing backend, class
# or certificate may be on its way.
- group: gateway.networking.k8s.io
  kind: GatewayClass
  ready: >-
    self.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'True' &&
      (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.generation))

- group: gateway.networking.k8s.io
  kind: Gateway
  ready: >-
    self.status.conditions.exists(c, c.type in ['Programmed', 'Ready'] && c.status == 'True' &&
      (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.generation)) &&
    ([self.status] + self.status.?listeners.orValue([])).all(part, part.conditions.all(c,
      c.type in ['Accepted', 'Programmed', 'ResolvedRefs'] ? c.status == 'True' :
      c.type != 'Conflicted' || c.status != 'True'))
  message: >-
    ([self.status] + self.status.?listeners.orValue([])).map(part, part.conditions
      .filter(c, c.type in ['Accepted', 'Programmed', 'ResolvedRefs'] && c.status != 'True')
      .map(c, (has(part.name) ? 'listener ' + part.name + ': ' : '') + c.?message.orValue(c.reason)).join('; '))
    .filter(text, text != '').join('; ')

# A controller may leave behind the entry of a parent that the route no longer names. Its generation tells it.
- group: gateway.networking.k8s.io
  kind: HTTPRoute
  ready: &route-ready >-
    [self.status.parents.filter(p, p.conditions.all(c,
      !has(c.observedGeneration) || c.observedGeneration >= self.metadata.generation))
    ].all(current, size(current) > 0 && current.all(p,
      p.conditions.exists(c, c.type == 'Accepted') &&
      p.conditions.all(c, !(c.type in ['Accepted', 'Programmed', 'ResolvedRefs']) || c.status == 'True')))
  message: &route-message >-
    self.status.parents.map(p, p.conditions
      .filter(c, c.type in ['Accepted', 'Programmed', 'ResolvedRefs'] && c.status != 'True')
      .map(c, p.parentRef.name + ': ' + c.?message.orValue(c.reason)).join('; '))
    .filter(text, text != '').join('; ')
- {group: gateway.networking.k8s.io, kind: GRPCRoute, ready: *route-ready, message: *route-message}
- {group: gateway.networking.k8s.io, kind: TLSRoute, ready: *route-ready, message: *route-message}
- {group: gateway.networking.k8s.io, kind: TCPRoute, ready: *route-ready, message: *route-message}
- {group: gateway.networking.k8s.io, kind: UDPRoute, ready: *route-ready, message: *route-message}

# A policy that no Gateway uses has no ancestors.
- group: gateway.networking.k8s.io
  kind: BackendTLSPolicy
  ready: >-
    size(self.status.ancestors) == 0 ||
    [self.status.ancestors.filter(a, a.conditions.all(c,
      !has(c.observedGeneration) || c.observedGeneration >= self.metadata.generation))
    ].all(current, size(current) > 0 && current.all(a,
      a.conditions.exists(c, c.type == 'Accepted') &&
      a.conditions.all(c, !(c.type in ['Accepted', 'ResolvedRefs']) || c.status == 'True')))
  message: >-
    self.status.ancestors.map(a, a.conditions
      .filter(c, c.type in ['Accepted', 'ResolvedRefs'] && c.status != 'True')
      .map(c, a.ancestorRef.name + ': ' + c.?message.orValue(c.reason)).join('; '))
    .filter(text, text != '').join('; ')
