provider.node-sla:
  details:
    uptime: 99.9%
    counts_gpu_faults: yes
    credits: yes
    replacement_hours: 1
  evidence: Service agreement, annex 2
  who: Account manager
  date: 2026-12-01

provider.offboarding:
  answer: no
  who: Account manager
  date: 2026-12-01
