// A sandboxed page has no storage and no cookies, and touching them throws. Spark's and Hadoop's pages do
// so as they load. These stand-ins last as long as the page.
(() => {
  const storage = () => {
    const items = new Map();
    return {
      get length() { return items.size; },
      key: (index) => [...items.keys()][index] ?? null,
      getItem: (key) => items.get(String(key)) ?? null,
      setItem: (key, value) => { items.set(String(key), String(value)); },
      removeItem: (key) => { items.delete(String(key)); },
      clear: () => items.clear(),
    };
  };
  Object.defineProperty(window, "localStorage", { value: storage() });
  Object.defineProperty(window, "sessionStorage", { value: storage() });
  Object.defineProperty(document, "cookie", { get: () => "", set: () => {} });
})();
