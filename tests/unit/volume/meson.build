foreach name : ['codec', 'crew', 'manifest', 'plan', 'ranges', 'url']
  unit_tests += {
    'volume-' + name: {'sources': files('test_@0@.c'.format(name)), 'dependencies': volume_dep},
  }
endforeach
