- group: route.openshift.io
  kind: Route
  ready: >-
    size(self.status.ingress) > 0 &&
    self.status.ingress.all(router, router.conditions.exists(c, c.type == 'Admitted' && c.status == 'True'))
  message: >-
    self.status.ingress.map(router, router.conditions.filter(c, c.type == 'Admitted' && c.status != 'True')
      .map(c, 'not admitted by ' + router.routerName + ': ' + c.?message.orValue('no reason given')).join('; '))
    .filter(text, text != '').join('; ')
