# Yellow means that replica shards are unassigned, which on a single node they always are.
- group: elasticsearch.k8s.elastic.co
  kind: Elasticsearch
  ready: >-
    self.status.phase == 'Ready' &&
    (self.status.health == 'green' || self.status.health == 'yellow' && self.status.availableNodes == 1 &&
      size(self.spec.nodeSets) == 1 && self.spec.nodeSets[0].count == 1)
  message: "'its phase is ' + self.status.phase + ', and its health ' + self.status.health"

- group: beat.k8s.elastic.co
  kind: Beat
  ready: &green self.status.health == 'green'
- {group: agent.k8s.elastic.co, kind: Agent, ready: *green}
- {group: apm.k8s.elastic.co, kind: ApmServer, ready: *green}
- {group: kibana.k8s.elastic.co, kind: Kibana, ready: *green}

# Earlier operators write only the counts.
- group: logstash.k8s.elastic.co
  kind: Logstash
  ready: >-
    has(self.status.health) ? self.status.health == 'green' : self.status.availableNodes >= self.status.expectedNodes
